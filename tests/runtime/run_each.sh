#!/bin/sh
# Runs each program in turn, and fails if any did.
status=0
for program; do
    "$program" || status=1
done
exit $status
