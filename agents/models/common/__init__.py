"""The parts of an adapter that hold for any provider, whatever its wire format."""
