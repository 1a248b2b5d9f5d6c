/* Runs the ELF file argv[1] on simavr's ATmega2560, in step with the clock. Serial1 is joined to the
 * terminal argv[2]. Serial goes to standard output, until it has printed argv[3] lines. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>

static int port, lines_left;

static void to_monitor(avr_irq_t *irq, uint32_t byte, void *user) {
    putchar(byte);
    lines_left -= byte == '\n';
}

static void to_port(avr_irq_t *irq, uint32_t value, void *user) {
    uint8_t byte = value;
    if (write(port, &byte, 1) != 1) exit(3);
}

static avr_irq_t *uart(avr_t *avr, char name, int line) {
    uint32_t no_echo_or_sleep = 0;
    avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS(name), &no_echo_or_sleep);
    return avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ(name), line);
}

int main(int argc, char **argv) {
    static elf_firmware_t firmware;
    avr_t *avr = avr_make_mcu_by_name("atmega2560");
    if (argc != 4 || elf_read_firmware(argv[1], &firmware)) return 2;
    port = open(argv[2], O_RDWR | O_NOCTTY | O_NONBLOCK);
    lines_left = atoi(argv[3]);
    avr_init(avr);
    firmware.frequency = 16000000;
    avr_load_firmware(avr, &firmware);
    avr_irq_register_notify(uart(avr, '0', UART_IRQ_OUTPUT), to_monitor, NULL);
    avr_irq_register_notify(uart(avr, '1', UART_IRQ_OUTPUT), to_port, NULL);
    while (lines_left) {
        uint8_t byte;
        for (avr_cycle_count_t until = avr->cycle + 4000; avr->cycle < until;)
            if (avr_run(avr) == cpu_Crashed) return 4;
        if (read(port, &byte, 1) == 1) avr_raise_irq(uart(avr, '1', UART_IRQ_INPUT), byte);
        else usleep(200);
    }
    return 0;
}
