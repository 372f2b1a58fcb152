// Preloaded into a deployment's processes, it shifts the time of day by the nanoseconds in the file OFFSET, which is
// defined when this is compiled and which clock.py writes. Monotonic clocks, and so timers, are left alone.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000

static int (*real_clock)(clockid_t, struct timespec *);
static const volatile int64_t *offset;

// Mapped, so that a running process sees a change at once.
__attribute__((constructor)) static void map_offset(void) {
  int file = open(OFFSET, O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  void *mapped = mmap(NULL, sizeof *offset, PROT_READ, MAP_SHARED, file, 0);
  if (mapped != MAP_FAILED) offset = mapped;
  close(file);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
  if (!real_clock) real_clock = dlsym(RTLD_NEXT, "clock_gettime");
  int status = real_clock(clock, time);
  if (status || !offset || clock != CLOCK_REALTIME) return status;
  int64_t shifted = (int64_t)time->tv_sec * SECOND + time->tv_nsec + *offset;
  time->tv_sec = shifted / SECOND;
  time->tv_nsec = shifted % SECOND;
  return 0;
}
