"""The identity that the command line and the console use on a local platform, and the length of a sign-in."""

LOCAL_TENANT = "local"
LOCAL_USER = "operator"
# How long a console sign-in link keeps its user signed in, and so how long the link's token must stay valid.
SIGNED_IN_SECONDS = 12 * 3600
