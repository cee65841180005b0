/* Joins two new interfaces, near and far, by a cable that takes 50 ms and loses 20% of its packets,
 * doubles 5% and lets 10% be overtaken. Not every kernel has netem. It ends with its input. */
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define SLOTS 4096

static struct packet { long due; int to, length; char bytes[1500]; } slots[SLOTS];

static int interface(const char *name) {
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    strcpy(request.ifr_name, name);
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request) < 0) perror(name), exit(1);
    return fd;
}

static int chance(int percent) { return rand() % 100 < percent; }

int main(void) {
    struct pollfd ends[] = {{interface("near"), POLLIN}, {interface("far"), POLLIN}, {0, POLLIN}};
    unsigned oldest = 0, next = 0;
    puts("ready");
    fflush(stdout);
    while (poll(ends, 3, 1) >= 0 && !ends[2].revents) {
        struct timespec clock;
        clock_gettime(CLOCK_MONOTONIC, &clock);
        long now = clock.tv_sec * 1000 + clock.tv_nsec / 1000000;
        for (int end = 0; end < 2; end++) {
            struct packet packet = {.to = ends[1 - end].fd};
            while ((packet.length = read(ends[end].fd, packet.bytes, sizeof packet.bytes)) > 0) {
                for (int copies = chance(20) ? 0 : 1 + chance(5); copies-- && next - oldest < SLOTS;) {
                    packet.due = now + 50 + (chance(10) ? rand() % 20 : 0);
                    slots[next++ % SLOTS] = packet;
                }
            }
        }
        for (unsigned index = oldest; index != next; index++) {
            struct packet *packet = &slots[index % SLOTS];
            if (packet->length && packet->due <= now) {
                if (write(packet->to, packet->bytes, packet->length) < 0) perror("write");
                packet->length = 0;
            }
        }
        while (oldest != next && !slots[oldest % SLOTS].length) oldest++;
    }
}
