"""How each agent is pointed at the proxy, and given the recall tools.

Invariant: a request reaches the provider that it would have reached without us, unless the user names another. Where
that provider cannot be told, the agent is left alone. A launcher reads the user's configuration and never writes it,
and keeps the proxy's secret out of arguments, which every local user can see.
"""
