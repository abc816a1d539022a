"""What the client and the backend both use. It is all that root imports of this package."""
