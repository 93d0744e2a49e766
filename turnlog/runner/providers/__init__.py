"""The ways to ask a model. An SDK is imported only when a provider that needs it is made."""
