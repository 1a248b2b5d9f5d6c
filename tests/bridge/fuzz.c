/* Feeds the C client noise, damaged replies, and intact replies with random contents. Built with
 * sanitizers. It prints how many events of each type it saw, and aborts if a promise is broken. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "voxsieve.c"

static vs_client *client;
static unsigned long seen[VS_EVENT_ERROR + 1];
static uint32_t seed = 1;

static uint32_t below(uint32_t limit) {
    seed ^= seed << 13, seed ^= seed >> 17, seed ^= seed << 5;
    return seed % limit;
}

static size_t swallow(void *user, const uint8_t *bytes, size_t count) {
    (void)user;
    assert(count <= 256 && bytes[count - 1] == 0);
    return below((uint32_t)count + 1);
}

static void request(void) {
    uint8_t bytes[300] = {0};
    char name[VS_MAX_NAME + 8] = {0};
    vs_source source = (vs_source)below(4);
    memset(name, 'n', below(sizeof name));
    memset(bytes, 1, below(sizeof bytes));
    switch (below(40)) {
        case 0: vs_cancel(client); break;
        case 1: vs_info(client); break;
        case 2: vs_list(client); break;
        case 3: vs_identify(client, source, 16000); break;
        case 4: vs_verify(client, name, source, 8000); break;
        case 5: vs_enroll(client, name, below(2), source, 65535); break;
        case 6: vs_remove(client, name); break;
        case 7: vs_subscribe(client); break;
        case 8: vs_finish(client); break;
        case 9: vs_confirm(client, name); break;
        case 10: vs_undo(client, name); break;
        case 11: vs_rename(client, name, name + below(sizeof name)); break;
        case 12: client->options = (uint8_t)below(256); break;
        default: assert(vs_audio(client, bytes, below(sizeof bytes)) <= VS_MAX_AUDIO);
    }
}

static void check(void *user, const vs_event *event) {
    (void)user;
    assert(event->type >= VS_EVENT_MATCH && event->type <= VS_EVENT_ERROR);
    assert(event->type != VS_EVENT_MATCH || event->status == VS_OK);
    assert(!*event->reason || event->type == VS_EVENT_NO_MATCH);
    assert(!*event->text || event->type != VS_EVENT_NO_MATCH);
    const char *words = *event->text ? event->text : event->reason;
    if (*words) { /* Sanitizers do not see an overrun from one field of a struct into the next. */
        const uint8_t *text = (const uint8_t *)words;
        assert(text > client->in && text + strlen(words) < client->in + sizeof client->in);
    }
    assert(!(vs_model_id(event) | vs_digest(event)) || event->type == VS_EVENT_INFO);
    seen[event->type]++;
    request();
}

/* A frame that answers the request in flight, and returns its length. */
static size_t forge(uint8_t *frame) {
    size_t length = below(8) ? below(24) : below(200), end = 7 + length + CRC_BYTES;
    frame[2] = below(200) ? VERSION : 2;
    frame[3] = REPLY_BIT | (client->greeted ? client->command : CANCEL);
    put32(frame + 4, client->greeted ? client->sequence : 0);
    frame[6] = (uint8_t)(below(2) ? 0 : below(2) ? below(7) : below(256));
    for (size_t at = 0; at < length; at++) frame[7 + at] = (uint8_t)(below(2) ? below(4) : below(256));
    put32(frame + 7 + length, crc32(frame + 2, (uint8_t)(5 + length)));
    frame[0] = frame[1] = frame[end] = 0;
    for (size_t at = end - 1, next = end; at; at--)
        if (!frame[at]) frame[at] = (uint8_t)(next - at), next = at;
    return end + 1;
}

static unsigned long events(void) {
    unsigned long sum = 0;
    for (int type = 0; type <= VS_EVENT_ERROR; type++) sum += seen[type];
    return sum;
}

int main(int argc, char **argv) {
    uint32_t now_ms = 0xFFFF0000u;
    client = malloc(sizeof *client);
    vs_init(client, 115200, swallow, check, NULL);
    for (long round = argc > 1 ? atol(argv[1]) : 0; round > 0; round--) {
        uint8_t frame[600];
        size_t length = forge(frame);
        unsigned long before = events();
        uint32_t kind = below(4);
        if (kind == 0) frame[1 + below((uint32_t)length - 2)] ^= (uint8_t)(1 + below(255));
        if (kind == 1) length = below(sizeof frame);
        for (size_t at = 0; at < length; at++) vs_receive(client, kind == 1 ? (uint8_t)below(256) : frame[at]);
        assert(kind > 1 || events() == before);
        if (!below(5000)) vs_init(client, below(1000000), swallow, check, NULL), client->max_tries = 2;
        request();
        vs_poll(client, now_ms += below(400));
    }
    for (int type = VS_EVENT_MATCH; type <= VS_EVENT_ERROR; type++) printf("%lu\n", seen[type]);
    free(client);
    return 0;
}
