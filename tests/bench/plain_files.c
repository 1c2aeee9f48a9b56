/* The peer for small files: a plain loop of open, write or read, and close. It prints its seconds.
 */
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
    static char data[1 << 20];
    size_t size = argc == 5 ? strtoul(argv[4], NULL, 10) : 0;
    if (size == 0 || size > sizeof data) {
        fputs("usage: plain_files write|read FOLDER COUNT BYTES, of at most 1 MiB\n", stderr);
        return 2;
    }
    bool writes = strcmp(argv[1], "write") == 0;
    memset(data, 1, size);
    double began = seconds();
    for (long i = 0, count = strtol(argv[3], NULL, 10); i < count; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/file_%06ld.bin", argv[2], i);
        int fd = open(path, writes ? O_WRONLY | O_CREAT | O_EXCL : O_RDONLY, 0666);
        if (fd < 0 || (writes ? write(fd, data, size) : read(fd, data, size)) != (ssize_t)size ||
            close(fd) != 0) {
            perror(path);
            return 1;
        }
    }
    printf("%f\n", seconds() - began);
    return 0;
}
