"""Repair that no turn asks for: sweeps, the reaper that schedules them, and the tools' reconcilers."""
