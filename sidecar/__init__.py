"""The daemon and its command line. All of `sidecar.*` is private: use the wire protocol or `sidecar_client`."""
