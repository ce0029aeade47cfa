"""A simulated language model, the scenarios that it judges, and a server that speaks for it over HTTP."""
