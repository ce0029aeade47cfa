"""Write a program out for use without this package."""
