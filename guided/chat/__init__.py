"""What a chat model is asked for, and how its text becomes a result. It knows no framework."""
