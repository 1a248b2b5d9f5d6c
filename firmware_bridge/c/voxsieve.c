/* The host's side of docs/protocol.md, with one request in flight. */
#include "voxsieve.h"

#include <string.h>

#ifdef __AVR__ /* There, a plain constant table would be copied into RAM. */
#include <avr/pgmspace.h>
#define IN_FLASH PROGMEM
#define FROM_FLASH(word) pgm_read_word(&(word))
#else
#define IN_FLASH
#define FROM_FLASH(word) (word)
#endif

enum { INFO = 1, LIST, IDENTIFY, VERIFY, ENROLL, REMOVE, CANCEL, SUBSCRIBE, AUDIO, RESULT };
enum { CONFIRM = 13, UNDO, RENAME };
enum { LONG_FORM = 1 };
enum { VERSION = 1, MAX_FRAME = 256, REPLY_BIT = 0x80, REPLY_HEADER = 5, CRC_BYTES = 4, HOLD_MS = 500 };
enum { PACKET_AT = 2, PAYLOAD_AT = 6 }; /* In `out`, after the opening zero and COBS's first code. */
enum { PROGRESS_FIELDS = 4, INFO_FIELDS = 5, ID_FIELDS = 8, ENROLMENT_FIELDS = 10, RESULT_FIELDS = 14 };

#define CRC_RESIDUE 0x2144DF1CUL /* The CRC of any packet followed by its own CRC. */

/* CANCEL with sequence 0. It ends whatever the board was doing for this host before it restarted. */
static const uint8_t GREETING[] = {0x00, 0x03, 0x01, 0x07, 0x01, 0x05, 0xFC, 0xAE, 0xB7, 0x9C, 0x00};

/* Frames */

static uint32_t crc32(const uint8_t *bytes, uint8_t count) {
    uint32_t crc = 0xFFFFFFFFUL;
    while (count--) {
        crc ^= *bytes++;
        for (uint8_t bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >> 1) ^ 0xEDB88320UL : crc >> 1;
    }
    return ~crc;
}

static void put32(uint8_t *to, uint32_t value) {
    for (uint8_t at = 0; at < 4; at++, value >>= 8) to[at] = (uint8_t)value;
}

static uint32_t get32(const uint8_t *from) {
    uint32_t value = 0;
    for (uint8_t at = 4; at--;) value = value << 8 | from[at];
    return value;
}

static void send_again(vs_client *client) {
    client->sent = 0;
    client->timing = false;
}

/* Wraps the payload that lies at PAYLOAD_AT. A frame is too short to need COBS's longest code, so each
 * zero can be replaced, in place, by the distance to the next. */
static void send(vs_client *client, uint8_t command, uint8_t payload_length) {
    uint8_t *out = client->out;
    uint8_t crc_at = (uint8_t)(PAYLOAD_AT + payload_length);
    uint8_t last = (uint8_t)(crc_at + CRC_BYTES);
    if (!++client->sequence) client->sequence = 1;
    out[PACKET_AT] = VERSION;
    out[PACKET_AT + 1] = command;
    out[PACKET_AT + 2] = (uint8_t)client->sequence;
    out[PACKET_AT + 3] = (uint8_t)(client->sequence >> 8);
    put32(out + crc_at, crc32(out + PACKET_AT, (uint8_t)(crc_at - PACKET_AT)));
    out[1] = out[last] = 0;
    for (uint8_t at = last, next_zero = last; --at;) {
        if (out[at]) continue;
        out[at] = (uint8_t)(next_zero - at);
        next_zero = at;
    }
    client->length = (uint16_t)(last + 1);
    client->command = command;
    client->holding = false;
    client->tries = 0;
    send_again(client);
}

/* Undoes COBS in place, which leaves the packet from in[1] on. */
static bool intact(uint8_t *in, uint8_t count) {
    uint16_t at = 0;
    if (count < 1 + REPLY_HEADER + CRC_BYTES) return false;
    while (at < count) {
        uint8_t distance = in[at];
        in[at] = 0;
        at = (uint16_t)(at + distance);
    }
    return at == count && crc32(in + 1, (uint8_t)(count - 1)) == CRC_RESIDUE;
}

/* Replies */

static void ask_result(vs_client *client, bool hold) {
    put32(client->out + PAYLOAD_AT, (uint32_t)LONG_FORM << 16 | (hold ? HOLD_MS : 0));
    send(client, RESULT, 3);
    client->holding = hold;
}

static void subscribe(vs_client *client) {
    client->out[PAYLOAD_AT] = VS_MEMBERS_ONLY;
    send(client, SUBSCRIBE, client->options & VS_MEMBERS_ONLY ? 1 : 0);
}

static void end_job(vs_client *client) { client->job = client->command = 0; }

static void fail(vs_client *client, vs_event *event, uint8_t status) {
    end_job(client);
    event->type = VS_EVENT_ERROR;
    event->status = status;
}

/* Asks for the next page, then gives an event for each name, unless the callback cancels. */
static void take_names(vs_client *client, vs_event *event, uint8_t *page, uint8_t length) {
    uint16_t at, last = 0;
    for (at = 0; at < length; at = (uint16_t)(at + 1 + page[at])) last = at;
    if (at != length) {
        fail(client, event, VS_BAD_REPLY);
        return;
    }
    memcpy(client->out + PAYLOAD_AT, page + last + 1, page[last]);
    send(client, LIST, page[last]);
    event->type = VS_EVENT_NAME;
    for (uint8_t size = *page; size && client->job == LIST;) { /* The zero after the page ends this. */
        event->text = (const char *)++page;
        page += size;
        size = *page;
        *page = 0;
        client->on_event(client->user, event);
    }
    event->type = 0;
}

/* Returns the length of the payload's fixed fields. */
static uint8_t take_outcome(vs_client *client, vs_event *event, const uint8_t *payload) {
    uint8_t job = client->job;
    if (event->status == VS_PENDING) {
        ask_result(client, true);
        event->type = VS_EVENT_PROGRESS;
        event->speech_ms = get32(payload);
        return PROGRESS_FIELDS;
    }
    end_job(client);
    event->speech_ms = get32(payload + 2);
    if (job == ENROLL) {
        event->type = VS_EVENT_ENROLLED;
        event->flags = payload[1];
        return ENROLMENT_FIELDS;
    }
    client->result_sequence = client->sequence;
    if (job == SUBSCRIBE) {
        client->job = job;
        ask_result(client, true);
    }
    event->type = event->status == VS_OK ? VS_EVENT_MATCH : VS_EVENT_NO_MATCH;
    event->confidence = payload[1];
    event->start_ms = get32(payload + 6);
    event->end_ms = get32(payload + 10);
    return RESULT_FIELDS;
}

/* `payload` is followed by a zero. Fields are read before the length is checked, but always within `in`. */
static void take_reply(vs_client *client, vs_event *event, uint8_t *payload, uint8_t length) {
    uint8_t command = client->command, status = event->status, fields = 0;
    client->command = 0;
    if (status == VS_NO_JOB && client->job == SUBSCRIBE) {
        subscribe(client);
    } else if (status >= VS_BAD_VERSION) {
        fail(client, event, status);
    } else if (status == VS_GAP) { /* With one piece in flight, none can be missing. */
        fail(client, event, VS_BAD_REPLY);
        return;
    } else if (command == RESULT) {
        fields = take_outcome(client, event, payload);
    } else if (command == INFO) {
        end_job(client);
        event->type = VS_EVENT_INFO;
        event->flags = payload[0];
        event->speakers = get32(payload + 1);
        fields = event->flags & VS_HAS_IDS ? INFO_FIELDS + ID_FIELDS : INFO_FIELDS;
    } else if (command == LIST && length) {
        take_names(client, event, payload, length);
        return;
    } else if (command == LIST || command == REMOVE || command == CANCEL || command >= CONFIRM) {
        end_job(client);
        event->type = VS_EVENT_DONE;
    } else if (!client->uploading || status == VS_ENOUGH) {
        ask_result(client, false);
    }
    if (length < fields) fail(client, event, VS_BAD_REPLY);
    else if (event->type == VS_EVENT_NO_MATCH) event->reason = (const char *)payload + fields;
    else event->text = (const char *)payload + fields;
}

void vs_receive(vs_client *client, uint8_t byte) {
    uint8_t *packet = client->in + 1, count = client->received;
    vs_event event = {0};
    if (byte) {
        if (count < sizeof client->in) client->in[count] = byte;
        if (count <= sizeof client->in) client->received++; /* One too many marks it as overlong. */
        return;
    }
    client->received = 0;
    if (!client->command || count > sizeof client->in || !intact(client->in, count)) return;
    if (packet[1] != (REPLY_BIT | (client->greeted ? client->command : CANCEL))) return;
    if ((packet[2] | (unsigned)packet[3] << 8) != (client->greeted ? client->sequence : 0u)) return;

    count = (uint8_t)(count - 1 - REPLY_HEADER - CRC_BYTES);
    packet[REPLY_HEADER + count] = 0;
    event.status = packet[4];
    event.text = event.reason = (const char *)packet + REPLY_HEADER + count;
    if (packet[0] != VERSION) {
        fail(client, &event, VS_BAD_VERSION);
    } else if (client->greeted) {
        take_reply(client, &event, packet + REPLY_HEADER, count);
    } else {
        client->greeted = true;
        client->tries = 0;
        send_again(client);
    }
    if (event.type) client->on_event(client->user, &event);
}

/* The ids lie just before the version's text. Fields for them would cost every event 8 bytes of stack. */
static uint32_t id_at(const vs_event *event, uint8_t before_text) {
    if (event->type != VS_EVENT_INFO || !(event->flags & VS_HAS_IDS)) return 0;
    return get32((const uint8_t *)event->text - before_text);
}

uint32_t vs_model_id(const vs_event *event) { return id_at(event, ID_FIELDS); }
uint32_t vs_digest(const vs_event *event) { return id_at(event, ID_FIELDS / 2); }

/* Time */

void vs_init(vs_client *client, uint32_t baud, vs_write_fn write, vs_event_fn on_event, void *user) {
    memset(client, 0, sizeof *client);
    client->retry_ms = (uint16_t)(100 + 2 * 10000UL * MAX_FRAME / (baud < 300 ? 300 : baud));
    client->max_tries = 35;
    client->write = write;
    client->on_event = on_event;
    client->user = user;
}

void vs_poll(vs_client *client, uint32_t now_ms) {
    const uint8_t *frame = client->greeted ? client->out : GREETING;
    uint16_t length = client->greeted ? client->length : (uint16_t)sizeof GREETING;
    uint16_t patience_ms = (uint16_t)(client->retry_ms + (client->holding ? HOLD_MS : 0));
    if (!client->command) return;
    if (client->sent < length) {
        size_t taken = client->write(client->user, frame + client->sent, (size_t)(length - client->sent));
        client->sent = (uint16_t)(client->sent + taken);
        if (taken) client->timing = false;
    }
    if (!client->timing) {
        client->timing = true;
        client->since_ms = now_ms;
    } else if (now_ms - client->since_ms >= patience_ms) {
        send_again(client);
        if (++client->tries >= client->max_tries) {
            vs_event event = {0};
            event.text = event.reason = "";
            fail(client, &event, VS_TIMEOUT);
            client->on_event(client->user, &event);
        }
    }
}

/* Requests */

bool vs_busy(const vs_client *client) { return client->job != 0; }

/* The payload is `name`, after `fields` bytes that are in place already. */
static bool start(vs_client *client, uint8_t command, uint8_t fields, const char *name) {
    size_t length = name ? strlen(name) : 0;
    if (client->job || length > VS_MAX_NAME) return false;
    if (length) memcpy(client->out + PAYLOAD_AT + fields, name, length);
    client->job = command;
    client->uploading = false;
    client->piece = 0;
    send(client, command, (uint8_t)(fields + length));
    return true;
}

/* `fields` are the first `count` bytes of the payload, lowest first. */
static bool start_with(vs_client *client, uint8_t command, uint32_t fields, uint8_t count, const char *name) {
    if (client->job) return false;
    put32(client->out + PAYLOAD_AT, fields);
    return start(client, command, count, name);
}

static bool start_job(vs_client *client, uint8_t command, const char *name, uint16_t how, uint16_t rate) {
    how |= (uint16_t)((client->options & (command == ENROLL ? VS_FORCE : VS_MEMBERS_ONLY)) << 8);
    if (!start_with(client, command, how | (uint32_t)rate << 16, 4, name)) return false;
    client->uploading = (uint8_t)how != VS_MICROPHONE;
    client->result_sequence = 0;
    return true;
}

bool vs_info(vs_client *client) { return start_with(client, INFO, LONG_FORM, 1, NULL); }
bool vs_list(vs_client *client) { return start(client, LIST, 0, NULL); }
bool vs_remove(vs_client *client, const char *name) { return start(client, REMOVE, 0, name); }
bool vs_undo(vs_client *client, const char *name) { return start(client, UNDO, 0, name); }

bool vs_confirm(vs_client *client, const char *name) {
    return client->result_sequence && start_with(client, CONFIRM, client->result_sequence, 2, name);
}

bool vs_rename(vs_client *client, const char *old_name, const char *new_name) {
    size_t length = strlen(old_name);
    if (client->job || length > VS_MAX_NAME || length + strlen(new_name) > VS_MAX_RENAME) return false;
    client->out[PAYLOAD_AT] = (uint8_t)length;
    memcpy(client->out + PAYLOAD_AT + 1, old_name, length);
    return start(client, RENAME, (uint8_t)(1 + length), new_name);
}

bool vs_subscribe(vs_client *client) {
    if (client->job) return false;
    client->job = SUBSCRIBE;
    client->uploading = false;
    client->result_sequence = 0;
    subscribe(client);
    return true;
}

bool vs_identify(vs_client *client, vs_source source, uint16_t rate) {
    return start_job(client, IDENTIFY, NULL, (uint8_t)source, rate);
}

bool vs_verify(vs_client *client, const char *name, vs_source source, uint16_t rate) {
    return start_job(client, VERIFY, name, (uint8_t)source, rate);
}

bool vs_enroll(vs_client *client, const char *name, bool replace, vs_source source, uint16_t rate) {
    return start_job(client, ENROLL, name, (uint16_t)((uint8_t)source | replace << 8), rate);
}

void vs_cancel(vs_client *client) {
    end_job(client);
    start(client, CANCEL, 0, NULL);
}

/* Between the requests of a job, only an upload leaves the line idle. */
static bool awaits_audio(const vs_client *client) { return client->job && !client->command; }

size_t vs_audio(vs_client *client, const uint8_t *bytes, size_t count) {
    if (!count || !awaits_audio(client)) return 0;
    if (count > VS_MAX_AUDIO) count = VS_MAX_AUDIO;
    put32(client->out + PAYLOAD_AT, client->piece++);
    memcpy(client->out + PAYLOAD_AT + 4, bytes, count);
    send(client, AUDIO, (uint8_t)(4 + count));
    return count;
}

bool vs_finish(vs_client *client) {
    if (!awaits_audio(client)) return false;
    ask_result(client, false);
    return true;
}

/* IMA ADPCM */

static const uint16_t STEPS[] IN_FLASH = {
    7,     8,     9,     10,    11,    12,    13,    14,    16,    17,    19,    21,    23,    25,    28,
    31,    34,    37,    41,    45,    50,    55,    60,    66,    73,    80,    88,    97,    107,   118,
    130,   143,   157,   173,   190,   209,   230,   253,   279,   307,   337,   371,   408,   449,   494,
    544,   598,   658,   724,   796,   876,   963,   1060,  1166,  1282,  1411,  1552,  1707,  1878,  2066,
    2272,  2499,  2749,  3024,  3327,  3660,  4026,  4428,  4871,  5358,  5894,  6484,  7132,  7845,  8630,
    9493,  10442, 11487, 12635, 13899, 15289, 16818, 18500, 20350, 22385, 24623, 27086, 29794, 32767};

/* `from` moved by `distance`, as far as 16 bits allow. Wider arithmetic would cost an AVR much flash. */
static int16_t moved(int16_t from, bool down, uint16_t distance) {
    uint16_t room = (uint16_t)(down ? (uint16_t)from + 32768U : 32767U - (uint16_t)from);
    if (distance > room) distance = room;
    return (int16_t)(down ? (uint16_t)from - distance : (uint16_t)from + distance);
}

int16_t vs_emphasise(int16_t previous, int16_t sample) {
    uint16_t size = (uint16_t)(previous < 0 ? 0U - (uint16_t)previous : (uint16_t)previous);
    return moved(sample, previous > 0, (uint16_t)(size - size / 8));
}

static uint8_t encode_sample(vs_adpcm *state, int16_t sample) {
    bool falling = sample < state->predicted;
    uint16_t from = (uint16_t)state->predicted, to = (uint16_t)sample;
    uint16_t distance = (uint16_t)(falling ? from - to : to - from);
    uint16_t step = FROM_FLASH(STEPS[state->step_index]), change = step >> 3;
    uint8_t code = 0;
    int index;
    for (uint8_t bit = 4; bit; bit >>= 1, step >>= 1) {
        if (distance < step) continue;
        code |= bit;
        distance = (uint16_t)(distance - step);
        change = (uint16_t)(change + step);
    }
    state->predicted = moved(state->predicted, falling, change);
    index = state->step_index + (code < 4 ? -1 : 2 * (code - 3));
    state->step_index = (int8_t)(index < 0 ? 0 : index > 88 ? 88 : index);
    return falling ? code | 8 : code;
}

uint8_t vs_adpcm_encode(vs_adpcm *state, int16_t first, int16_t second) {
    uint8_t high = encode_sample(state, first);
    return (uint8_t)(high << 4 | encode_sample(state, second));
}
