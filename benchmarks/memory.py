"""How much memory this process has needed."""

import sys


def peak_megabytes():
    if sys.platform == "linux":
        # `getrusage` would include the peak of the parent, from before this process began.
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
