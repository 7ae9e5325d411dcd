"""The machine: cores, memory, threads, devices, processes, and what differs by platform."""
