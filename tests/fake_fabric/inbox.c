/* The wire: a nameless file for each endpoint, which any process of this user can append to.
 * It never fills, and leaves nothing behind. */
#include "fake.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

struct inbox inbox_create(void) {
    int fd = memfd_create("fake-fabric", MFD_CLOEXEC);
    MUST(fd >= 0);
    return (struct inbox){.name = {getpid(), fd}};
}

int inbox_open(const struct inbox_name *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", name->pid, name->fd);
    return open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
}

void inbox_append(int inbox, const struct header *header, const void *bytes) {
    struct iovec parts[] = {{(void *)header, sizeof *header}, {(void *)bytes, header->len}};
    MUST(writev(inbox, parts, 2) == (ssize_t)(sizeof *header + header->len));
}

struct message *inbox_take(struct inbox *inbox) {
    int fd = inbox->name.fd;
    struct header header;
    struct stat file;
    if (pread(fd, &header, sizeof header, inbox->read_to) != sizeof header)
        return NULL;
    off_t start = inbox->read_to + sizeof header, end = start + header.len;
    MUST(fstat(fd, &file) == 0);
    if (file.st_size < end)
        return NULL;

    struct message *message = malloc(sizeof *message + header.len);
    message->header = header;
    MUST(pread(fd, message->bytes, header.len, start) == (ssize_t)header.len);

    const off_t chunk = 1 << 20;
    if (end / chunk > inbox->read_to / chunk)
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, end / chunk * chunk);
    inbox->read_to = end;
    return message;
}
