"""Running a graph. Start at `frame.Frame.loop`, which is the one loop."""
