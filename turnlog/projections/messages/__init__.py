"""Messages for people: their ids, their branches, and the marks that an application or a guardrail leaves on them."""
