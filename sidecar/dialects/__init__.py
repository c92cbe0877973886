"""The providers' message formats. Invariant: nothing outside this package knows a field of any of them."""
