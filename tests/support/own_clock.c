/* Preloaded into gpucheck's main process, whose monotonic clock then reads what clock.rs last wrote to a file. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000L

static const char *clock_file;
static int (*real_gettime)(clockid_t, struct timespec *);
static long (*real_syscall)(long, ...);

__attribute__((constructor)) static void start(void) {
    real_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    real_syscall = dlsym(RTLD_NEXT, "syscall");
    clock_file = getenv("OWN_CLOCK");
    /* It is no part of the machine under test. */
    unsetenv("LD_PRELOAD");
}

/* The file's length counts milliseconds, since a length is never seen half written. */
static int64_t own_now(void) {
    struct stat file;
    return stat(clock_file, &file) ? 0 : file.st_size * (SECOND / 1000);
}

static struct timespec of_nanoseconds(int64_t time) { return (struct timespec){time / SECOND, time % SECOND}; }

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (clock != CLOCK_MONOTONIC) return real_gettime(clock, time);
    *time = of_nanoseconds(own_now());
    return 0;
}

/* Rust's timed waits give the kernel a moment on that clock, which the kernel must be told on its own. */
long syscall(long number, ...) {
    long arguments[6];
    struct timespec until;
    va_list list;
    va_start(list, number);
    for (int position = 0; position < 6; position++) arguments[position] = va_arg(list, long);
    va_end(list);
    if (number == SYS_futex && (arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET && arguments[3]) {
        const struct timespec *own = (const struct timespec *)arguments[3];
        int64_t left = own->tv_sec * SECOND + own->tv_nsec - own_now();
        real_gettime(CLOCK_MONOTONIC, &until);
        until = of_nanoseconds(until.tv_sec * SECOND + until.tv_nsec + (left > 0 ? left : 0));
        arguments[3] = (long)&until;
    }
    return real_syscall(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
}
