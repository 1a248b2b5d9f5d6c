/* The least program that uses all of the C client, for measuring its flash and RAM. */
#include "voxsieve.h"

static vs_client client;
static vs_adpcm state;
static volatile uint8_t port;

static size_t write_port(void *user, const uint8_t *bytes, size_t count) {
    (void)user, (void)count;
    port = *bytes;
    return 1;
}

static void on_event(void *user, const vs_event *event) {
    (void)user;
    port = (uint8_t)(event->type + vs_model_id(event) + vs_digest(event));
}

int main(void) {
    vs_init(&client, 115200, write_port, on_event, NULL);
    for (;;) {
        uint8_t byte = vs_adpcm_encode(&state, vs_emphasise(port, port), port);
        vs_receive(&client, port);
        vs_poll(&client, port);
        vs_audio(&client, &byte, 1);
        vs_cancel(&client);
        port = vs_busy(&client) || vs_info(&client) || vs_list(&client) || vs_identify(&client, VS_PCM, 8000) ||
               vs_verify(&client, "", VS_PCM, 8000) || vs_enroll(&client, "", false, VS_PCM, 8000) ||
               vs_remove(&client, "") || vs_subscribe(&client) || vs_finish(&client) ||
               vs_confirm(&client, "") || vs_undo(&client, "") || vs_rename(&client, "", "");
    }
}
