/* Drives the C client on the terminal argv[1], with the retry time argv[2] in ms (0: the default).
 * Each line of standard input is one request, in fields parted by tabs:
 *     command, name, source, file of 16-bit samples, a number (enroll: replace; subscribe: results; options: them)
 * The two names of rename are parted by a slash.
 * Each event is printed as a line, and an empty line follows the last. */
#define _DEFAULT_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "voxsieve.h"

static vs_client client;
static int port, results_left;
static uint8_t audio[1 << 21];

static size_t write_port(void *user, const uint8_t *bytes, size_t count) {
    ssize_t written = write(*(int *)user, bytes, count > 63 ? 63 : count); /* As a small UART buffer would. */
    return written < 0 ? 0 : (size_t)written;
}

static void print_event(void *user, const vs_event *event) {
    (void)user;
    printf("%d\t%d\t%d\t%d\t%u\t%u\t%u\t%u\t%u\t%u\t%s\t%s\n", event->type, event->status, event->confidence, event->flags,
           event->speech_ms, event->start_ms, event->end_ms, event->speakers, vs_model_id(event), vs_digest(event),
           event->reason, event->text);
    if (event->type <= VS_EVENT_NO_MATCH && results_left && !--results_left) vs_cancel(&client);
}

static size_t load(const char *path, vs_source source) {
    FILE *file = fopen(path, "rb");
    size_t count = fread(audio, 1, sizeof audio, file);
    vs_adpcm state = {0, 0};
    int16_t previous = 0;
    fclose(file);
    if (source != VS_ADPCM && source != VS_SHAPED_ADPCM) return count;
    for (size_t at = 0; at < count / 4; at++) {
        int16_t pair[2];
        memcpy(pair, audio + 4 * at, sizeof pair);
        for (int i = 0; i < 2 && source == VS_SHAPED_ADPCM; i++) {
            int16_t sample = pair[i];
            pair[i] = vs_emphasise(previous, sample);
            previous = sample;
        }
        audio[at] = vs_adpcm_encode(&state, pair[0], pair[1]);
    }
    return count / 4;
}

static void run(size_t count) {
    size_t sent = 0;
    while (vs_busy(&client)) {
        struct pollfd waiting = {port, POLLIN, 0};
        struct timespec now;
        uint8_t bytes[256];
        ssize_t got;
        if (sent < count) sent += vs_audio(&client, audio + sent, count - sent);
        else vs_finish(&client);
        clock_gettime(CLOCK_MONOTONIC, &now);
        vs_poll(&client, (uint32_t)(now.tv_sec * 1000 + now.tv_nsec / 1000000));
        poll(&waiting, 1, client.sent < client.length && client.greeted ? 0 : 2);
        got = read(port, bytes, sizeof bytes);
        for (ssize_t at = 0; at < got; at++) vs_receive(&client, bytes[at]);
    }
}

int main(int argc, char **argv) {
    char line[1024];
    if (argc != 3 || (port = open(argv[1], O_RDWR | O_NOCTTY | O_NONBLOCK)) < 0) return 2;
    vs_init(&client, 115200, write_port, print_event, &port);
    if (atoi(argv[2])) client.retry_ms = (uint16_t)atoi(argv[2]), client.max_tries = 255;
    while (fgets(line, sizeof line, stdin)) {
        char *rest = line, *command = strsep(&rest, "\t"), *name = strsep(&rest, "\t");
        vs_source source = (vs_source)atoi(strsep(&rest, "\t"));
        char *path = strsep(&rest, "\t");
        uint16_t rate = source == VS_MICROPHONE ? 0 : 16000;
        int number = atoi(rest);
        results_left = strcmp(command, "subscribe") ? 0 : number;
        if (!strcmp(command, "info")) vs_info(&client);
        if (!strcmp(command, "list")) vs_list(&client);
        if (!strcmp(command, "identify")) vs_identify(&client, source, rate);
        if (!strcmp(command, "verify")) vs_verify(&client, name, source, rate);
        if (!strcmp(command, "enroll")) vs_enroll(&client, name, number, source, rate);
        if (!strcmp(command, "remove")) vs_remove(&client, name);
        if (!strcmp(command, "confirm")) vs_confirm(&client, name);
        if (!strcmp(command, "undo")) vs_undo(&client, name);
        if (!strcmp(command, "rename")) rest = strsep(&name, "/"), vs_rename(&client, rest, name);
        if (!strcmp(command, "options")) client.options = (uint8_t)number;
        if (!strcmp(command, "subscribe")) vs_subscribe(&client);
        run(*path ? load(path, source) : 0);
        puts("");
        fflush(stdout);
    }
    return 0;
}
