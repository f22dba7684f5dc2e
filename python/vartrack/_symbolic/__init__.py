"""The parts of `symbolic_trace`."""
