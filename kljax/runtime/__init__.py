"""How work meets the machine: products on devices, threads, memory, progress and files."""
