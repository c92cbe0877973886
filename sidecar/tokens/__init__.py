"""Counting. Invariant: where a count is a guess it errs high, since a low one overflows the window."""
