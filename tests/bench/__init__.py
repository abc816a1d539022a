"""`make bench`: speed and accuracy, beside a bare veth pair and Rattan in the same run. Nothing here is a test."""
