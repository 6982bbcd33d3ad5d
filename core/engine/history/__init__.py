"""Reading, editing and forking a thread's checkpoints from outside its runs."""
