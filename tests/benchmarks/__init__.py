"""Benchmarks of a real daemon over the wire, on generated input. They read /proc, so they need Linux.

A benchmark is a function that takes an empty folder and yields `Figure`s.
"""
