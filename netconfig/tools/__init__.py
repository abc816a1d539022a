"""What works on users' files with no backend: traces, maps, fitting and plots."""
