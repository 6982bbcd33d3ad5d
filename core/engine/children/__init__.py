"""What a child graph hands back to its caller, and the checks that nothing arrives twice."""
