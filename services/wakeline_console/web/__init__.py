"""The web plumbing that all pages share: routing, sign-in, errors, security headers and templates."""
