"""A program in production: the service, its log, HTTP and MCP."""
