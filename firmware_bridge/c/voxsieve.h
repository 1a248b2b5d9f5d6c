/* Asks a board that runs `voxsieve-bridge serve` who is speaking. C99, no heap, and no call waits.
 *
 * Give every byte from the line to vs_receive(), and call vs_poll() often. Start a request with one of
 * the functions below; its outcome comes to your event callback. Lost frames are sent again for you.
 * Call everything from one context: not from an interrupt and the main loop both.
 */
#ifndef VOXSIEVE_H
#define VOXSIEVE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VS_MAX_NAME 128  /* Bytes of UTF-8, without the closing zero. */
#define VS_MAX_RENAME 224 /* Bytes in the two names of vs_rename() together. */
#define VS_MAX_AUDIO 224 /* Bytes that vs_audio() takes at a time. */

typedef enum { VS_MICROPHONE, VS_PCM, VS_ULAW, VS_ADPCM, VS_SHAPED_ADPCM = 5 } vs_source;

enum { /* vs_event.status */
    VS_OK = 0x00,
    VS_UNKNOWN = 0x01,
    VS_NO_SPEECH = 0x02,
    VS_TOO_SHORT = 0x03,
    VS_PENDING = 0x04,
    VS_ENOUGH = 0x05,
    VS_GAP = 0x06,
    VS_BAD_VERSION = 0x10,
    VS_BAD_REQUEST = 0x11,
    VS_NOT_ALLOWED = 0x12,
    VS_NO_JOB = 0x13,
    VS_BAD_NAME = 0x14,
    VS_NO_SUCH_SPEAKER = 0x15,
    VS_EMPTY_GALLERY = 0x16,
    VS_TOO_LITTLE_SPEECH = 0x17,
    VS_BAD_AUDIO = 0x18,
    VS_NO_MICROPHONE = 0x19,
    VS_BOARD_FAULT = 0x1A,
    VS_BUSY = 0x1B,
    VS_ANOTHER_PERSON = 0x1C,
    VS_IMPOSSIBLE = 0x1D,
    VS_BAD_REPLY = 0xFE, /* These two are the client's own. */
    VS_TIMEOUT = 0xFF
};

enum { /* vs_event.type, and the fields that each fills. The others are zero, and texts are empty. */
    VS_EVENT_MATCH = 1, /* text: the name; confidence, speech_ms, start_ms, end_ms */
    VS_EVENT_NO_MATCH,  /* status and reason say why; speech_ms, start_ms, end_ms */
    VS_EVENT_PROGRESS,  /* The job goes on; speech_ms */
    VS_EVENT_ENROLLED,  /* text: the name; speech_ms, flags */
    VS_EVENT_NAME,      /* text: one name of the list */
    VS_EVENT_INFO,      /* text: the board's version; speakers, flags; vs_model_id(), vs_digest() */
    VS_EVENT_DONE,      /* The end of a list, a change or a cancellation */
    VS_EVENT_ERROR      /* status; text: the board's message, if it sent one */
};

enum { /* vs_event.flags */
    VS_ALLOWS_CHANGES = 1, VS_HAS_MICROPHONE = 2, VS_HAS_IDS = 4, /* in VS_EVENT_INFO */
    VS_MORE_WOULD_HELP = 1                                        /* in VS_EVENT_ENROLLED */
};

enum { /* vs_client.options */
    VS_FORCE = 2,       /* Enrol speech that the board would refuse as another person's. */
    VS_MEMBERS_ONLY = 4 /* No stranger is expected: name the best member, unless two are too close. */
};

typedef struct {
    uint8_t type;
    uint8_t status;
    uint8_t confidence; /* Percent. */
    uint8_t flags;
    const char *text; /* Valid until the callback returns. */
    uint32_t speech_ms;
    uint32_t start_ms; /* From the start of the job. */
    uint32_t end_ms;
    uint32_t speakers;
    const char *reason; /* With VS_UNKNOWN, a fixed word such as "too_close". Valid as long as `text`. */
} vs_event;

/* Call these in the callback of VS_EVENT_INFO. Boards with equal galleries agree in both. Without
 * VS_HAS_IDS they give 0. */
uint32_t vs_model_id(const vs_event *event);
uint32_t vs_digest(const vs_event *event);

/* Takes as many of the bytes as it can without waiting, and returns that number. */
typedef size_t (*vs_write_fn)(void *user, const uint8_t *bytes, size_t count);
/* May start the next request, or cancel. Must not call vs_receive(). */
typedef void (*vs_event_fn)(void *user, const vs_event *event);

typedef struct {
    uint16_t retry_ms; /* vs_init() sets these three, and you may change them afterwards. */
    uint8_t max_tries;
    uint8_t options;

    /* The rest is private. */
    uint8_t tries;
    uint8_t job;     /* The command that the caller asked for, or 0. */
    uint8_t command; /* The command that awaits its reply, or 0. */
    bool greeted;
    bool holding;
    bool timing;
    bool uploading;
    uint8_t received;
    uint16_t sequence;
    uint16_t result_sequence;
    uint16_t length;
    uint16_t sent;
    uint32_t since_ms;
    uint32_t piece;
    vs_write_fn write;
    vs_event_fn on_event;
    void *user;
    uint8_t out[VS_MAX_AUDIO + 16];
    uint8_t in[170];
} vs_client;

void vs_init(vs_client *client, uint32_t baud, vs_write_fn write, vs_event_fn on_event, void *user);
void vs_receive(vs_client *client, uint8_t byte);
void vs_poll(vs_client *client, uint32_t now_ms); /* The clock may wrap. */
bool vs_busy(const vs_client *client);

/* Each returns false, and does nothing, while the client is busy or if the name is too long.
 * `rate` is in Hz, and is ignored with VS_MICROPHONE. */
bool vs_info(vs_client *client);
bool vs_list(vs_client *client);
bool vs_identify(vs_client *client, vs_source source, uint16_t rate);
bool vs_verify(vs_client *client, const char *name, vs_source source, uint16_t rate);
bool vs_enroll(vs_client *client, const char *name, bool replace, vs_source source, uint16_t rate);
bool vs_remove(vs_client *client, const char *name);
bool vs_rename(vs_client *client, const char *old_name, const char *new_name);
bool vs_undo(vs_client *client, const char *name); /* Takes back their last enrolment or confirmation. */
/* Has the board learn that `name` spoke in the result that was last reported. It returns false if the
 * last job reported none. Cancel a subscription first. */
bool vs_confirm(vs_client *client, const char *name);
bool vs_subscribe(vs_client *client); /* Busy, with an event for each utterance, until an error or a cancel. */
void vs_cancel(vs_client *client);

/* After starting a job with your own audio: vs_audio() copies some of the bytes and returns how many,
 * which is 0 while the last ones are on their way. Then call vs_finish() until it returns true.
 * The outcome may come sooner, when the board has heard enough; so stop when vs_busy() is false. */
size_t vs_audio(vs_client *client, const uint8_t *bytes, size_t count);
bool vs_finish(vs_client *client);

/* Packs two samples into one byte of VS_ADPCM. Zero the state before each job. */
typedef struct {
    int16_t predicted;
    int8_t step_index;
} vs_adpcm;

uint8_t vs_adpcm_encode(vs_adpcm *state, int16_t first, int16_t second);

/* For VS_SHAPED_ADPCM, which gets more speakers named: encode what this gives for each sample, in the sample's
 * place. `previous` is the sample before it, or 0 at the start. */
int16_t vs_emphasise(int16_t previous, int16_t sample);

#ifdef __cplusplus
}
#endif
#endif
