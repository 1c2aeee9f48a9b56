/* A library for LD_PRELOAD that stops tgen-mpi at a chosen rename, link, unlink or sync.
 *
 *   CRASH_FOLDER  only calls on paths below this one count
 *   CRASH_LOG     a file, shared by all ranks, that gets a line for each such call
 *   CRASH_MATCH   if set, only lines that match this glob count
 *   CRASH_AT      the process that writes this line, counted from 1, gets a signal before its call
 *   CRASH_SIGNAL  the signal's number; SIGKILL's by default
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINE = 256 }; /* all are as long, so that a line's place in the log is its number */

static long setting(const char *name, long fallback) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : fallback;
}

/* `name` is relative to the descriptor; "" is the descriptor's own file. */
static void count(const char *call, int fd, const char *name) {
    const char *folder = getenv("CRASH_FOLDER"), *log = getenv("CRASH_LOG");
    const char *match = getenv("CRASH_MATCH");
    char link[64] = "/proc/self/cwd", base[PATH_MAX] = "", path[2 * PATH_MAX], line[LINE + 1];
    if (fd != AT_FDCWD)
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (!folder || !log || (*name != '/' && readlink(link, base, sizeof base - 1) < 0))
        return;
    snprintf(path, sizeof path, "%s%s%s", base, *base && *name ? "/" : "", name);
    if (strncmp(path, folder, strlen(folder)) != 0)
        return;
    int length = snprintf(line, sizeof line, "%s .%.200s", call, path + strlen(folder));
    if (match && fnmatch(match, line, 0) != 0)
        return;
    memset(line + length, ' ', (size_t)(LINE - length));
    line[LINE - 1] = '\n';
    int out = open(log, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (out < 0 || write(out, line, LINE) != LINE)
        abort();
    if (lseek(out, 0, SEEK_CUR) / LINE == setting("CRASH_AT", 0))
        raise((int)setting("CRASH_SIGNAL", SIGKILL));
    close(out);
}

#define COUNTED(call, parameters, arguments, fd, name)                                             \
    __attribute__((visibility("default"))) int call parameters {                                   \
        count(#call, fd, name);                                                                    \
        __typeof__(call) *real = (__typeof__(call) *)dlsym(RTLD_NEXT, #call);                      \
        return real arguments;                                                                     \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc has its own names */
COUNTED(rename, (const char *old, const char *new), (old, new), AT_FDCWD, new)
COUNTED(renameat, (int from, const char *old, int to, const char *new), (from, old, to, new), to,
        new)
COUNTED(renameat2, (int from, const char *old, int to, const char *new, unsigned flags),
        (from, old, to, new, flags), to, new)
COUNTED(link, (const char *old, const char *new), (old, new), AT_FDCWD, new)
COUNTED(linkat, (int from, const char *old, int to, const char *new, int flags),
        (from, old, to, new, flags), to, new)
COUNTED(unlink, (const char *name), (name), AT_FDCWD, name)
COUNTED(unlinkat, (int fd, const char *name, int flags), (fd, name, flags), fd, name)
COUNTED(remove, (const char *name), (name), AT_FDCWD, name)
COUNTED(rmdir, (const char *name), (name), AT_FDCWD, name)
COUNTED(fsync, (int fd), (fd), fd, "")
COUNTED(fdatasync, (int fd), (fd), fd, "")
COUNTED(syncfs, (int fd), (fd), fd, "")
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
