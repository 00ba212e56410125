"""The types and settings that every stage shares. It imports no other stage."""
