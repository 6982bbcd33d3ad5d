"""Deciding who must agree to a call, and asking them."""
