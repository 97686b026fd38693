"""What tools/run.py and a server agree on about the files that are uploaded for one job."""

import hashlib

REMOVE_ROUTE = "/world-in-world/remove-upload"


def upload_folder(secret: str) -> str:
    """The job's folder in the server's input folder.

    Its name is a hash of a secret that only the uploader knows, and removal asks for the secret. So no request can name
    a folder that an artist made, and a client that sees the name in the queue cannot remove another's upload.
    """
    return f"wiw/{hashlib.sha256(secret.encode()).hexdigest()[:32]}"
