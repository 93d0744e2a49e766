"""The workload in which senders write to an agent, and workers answer with sub-agents that charge a bank."""
