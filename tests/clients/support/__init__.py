"""What the tests share: a place to run vsm, clients for it, and hosts behind it."""
