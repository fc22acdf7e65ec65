"""What Lustre adds to a mounted file system: `lustre://` names, and striping."""
