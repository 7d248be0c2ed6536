// Stands in for the kernel module just far enough for NVIDIA's real libraries to be refused by it.
// A mount namespace cannot always make device nodes, so /dev/nvidiactl is a plain file that this
// describes as the real node. With MODULE_VERSION set, the version check fails with that version.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

int __xstat(int version, const char *path, struct stat *file) {
    (void)version;
    int result = fstatat(-100, path, file, 0);
    if (result == 0 && (strcmp(path, "/dev/nvidiactl") == 0 || strcmp(path, "/dev/char/195:255") == 0)) {
        file->st_mode = S_IFCHR | (file->st_mode & 0777);
        file->st_rdev = makedev(195, 255);
    }
    return result;
}

int __xstat64(int version, const char *path, struct stat64 *file) {
    return __xstat(version, path, (struct stat *)file);
}

int ioctl(int descriptor, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    const char *version = getenv("MODULE_VERSION");
    if (version && _IOC_TYPE(request) == 'F' && _IOC_NR(request) == 210) {
        struct { unsigned command, reply; char version[64]; } *check = argument;
        check->reply = 0;
        strncpy(check->version, version, sizeof check->version - 1);
        errno = EINVAL;
        return -1;
    }
    int (*real)(int, unsigned long, void *) = dlsym(RTLD_NEXT, "ioctl");
    return real(descriptor, request, argument);
}
