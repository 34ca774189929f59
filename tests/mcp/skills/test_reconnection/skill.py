import time


def run() -> str:
    time.sleep(0.1)
    return "Done."
