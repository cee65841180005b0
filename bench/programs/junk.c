/* junk ADDRESS RATE: sends random datagrams to a test host's daemon, for a minute at most.
 * Prints a line once it sends, and the rate that it reached when its input closes. */
#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
    struct sockaddr_in daemon = {.sin_family = AF_INET, .sin_port = htons(6660)};
    int sender = socket(AF_INET, SOCK_DGRAM, 0);
    if (argc != 3 || inet_pton(AF_INET, argv[1], &daemon.sin_addr) != 1 ||
        connect(sender, (struct sockaddr *)&daemon, sizeof daemon) != 0)
        return 2;
    static unsigned char noise[1 << 16];
    for (size_t i = 0; i < sizeof noise; i++) noise[i] = rand();
    puts("sending");
    fflush(stdout);

    struct pollfd input = {.fd = 0, .events = POLLIN};
    double rate = atof(argv[2]), start = now();
    long sent = 0;
    while (now() - start < 60 && poll(&input, 1, 1) == 0)
        for (long due = (now() - start) * rate; sent < due; sent++)
            send(sender, noise + rand() % 60000, 1 + rand() % 1448, 0);
    printf("%.0f\n", sent / (now() - start));
    return 0;
}
