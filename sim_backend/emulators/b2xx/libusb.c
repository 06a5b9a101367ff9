/* The calls that UHD makes of libusb 1.0, answered by emulators instead of the kernel.
 *
 * A program that preloads this sees no real USB device. Its bus is the folder TESTBED_USB_BUS,
 * where each device is a packet socket named VENDOR-PRODUCT-NUMBER. Every endpoint is a connection
 * whose first packet is the endpoint's address. The other side is usb_port.py.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

enum { NO_DEVICE = -4, NOT_FOUND = -5, TIMEOUT = -7, NO_MEMORY = -11 };
enum { COMPLETED = 0, CANCELLED = 3, UNPLUGGED = 5 };
enum { IN = 0x80, ENDPOINTS = 256, MOST = 1024, SETUP_BYTES = 8, CONTROL_BYTES = 4096 };
enum { GET_DESCRIPTOR = 6, STRING = 3 << 8, CLAIM = 0x7E, RELEASE = 0x7F };

struct device {
    struct sockaddr_un place;
    uint16_t vendor, product;
};

struct handle {
    struct device *device;
    int sockets[ENDPOINTS];
};

/* The next two have the layout that libusb's interface fixes. */
struct descriptor {
    uint8_t head[8];
    uint16_t vendor, product, release;
    uint8_t manufacturer_text, product_text, serial_text, configurations;
};

struct transfer {
    struct handle *handle;
    uint8_t flags, endpoint, type;
    unsigned timeout;
    int status, length, actual_length;
    void (*callback)(struct transfer *);
    void *user_data;
    unsigned char *buffer;
    int iso_packets;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct device devices[MOST];
static struct transfer *pending[MOST];
static int device_count, pending_count, wake;

__attribute__((constructor)) static void begin(void) { wake = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC); }

int libusb_init(void **context) { *context = &lock; return 0; }
void libusb_exit(void *context) {}
int libusb_set_option(void *context, int option, ...) { return 0; }
void libusb_unref_device(struct device *device) {}
void libusb_free_device_list(struct device **list, int unreference) { free(list); }
int libusb_clear_halt(struct handle *handle, unsigned char endpoint) { return 0; }
int libusb_reset_device(struct handle *handle) { return 0; }

/* A device keeps its address in memory, by which UHD knows it again. */
static struct device *known(const struct device *seen) {
    for (int k = 0; k < device_count; k++)
        if (!strcmp(devices[k].place.sun_path, seen->place.sun_path)) return &devices[k];
    if (device_count == MOST) return NULL;
    devices[device_count] = *seen;
    return &devices[device_count++];
}

ssize_t libusb_get_device_list(void *context, struct device ***list) {
    const char *bus = getenv("TESTBED_USB_BUS");
    DIR *folder = bus ? opendir(bus) : NULL;
    ssize_t count = 0;
    *list = calloc(MOST + 1, sizeof **list);
    if (!folder) return 0;
    pthread_mutex_lock(&lock);
    for (struct dirent *entry; count < MOST && (entry = readdir(folder));) {
        struct device seen = {.place.sun_family = AF_UNIX};
        if (sscanf(entry->d_name, "%hx-%hx-", &seen.vendor, &seen.product) != 2) continue;
        snprintf(seen.place.sun_path, sizeof seen.place.sun_path, "%s/%.40s", bus, entry->d_name);
        count += ((*list)[count] = known(&seen)) != NULL;
    }
    pthread_mutex_unlock(&lock);
    closedir(folder);
    return count;
}

int libusb_get_device_descriptor(struct device *device, struct descriptor *descriptor) {
    *descriptor = (struct descriptor){{0}, device->vendor, device->product, 0, 1, 2, 3, 1};
    return 0;
}

static int socket_of(struct handle *handle, uint8_t endpoint) {
    int *own = &handle->sockets[endpoint];
    if (*own >= 0) return *own;
    int fresh = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connect(fresh, (struct sockaddr *)&handle->device->place, sizeof handle->device->place)
        || send(fresh, &endpoint, 1, MSG_NOSIGNAL) != 1) {
        close(fresh);
        return -1;
    }
    return *own = fresh;
}

void libusb_close(struct handle *handle) {
    for (int k = 0; k < ENDPOINTS; k++)
        if (handle->sockets[k] >= 0) close(handle->sockets[k]);
    free(handle);
}

int libusb_control_transfer(struct handle *handle, uint8_t type, uint8_t request, uint16_t value,
                            uint16_t index, unsigned char *data, uint16_t length, unsigned timeout) {
    unsigned char packet[SETUP_BYTES + CONTROL_BYTES] = {
        type, request, value, value >> 8, index, index >> 8, length, length >> 8};
    if (length > CONTROL_BYTES) return NO_MEMORY;
    size_t out = type & IN ? 0 : length;
    if (out) memcpy(packet + SETUP_BYTES, data, out);
    if (send(handle->sockets[0], packet, SETUP_BYTES + out, MSG_NOSIGNAL) < 0) return NO_DEVICE;
    ssize_t got;
    do got = recv(handle->sockets[0], packet, 1 + length, 0); while (got < 0 && errno == EINTR);
    if (got <= 0) return NO_DEVICE;
    if (packet[0]) return -packet[0];
    if (got > 1) memcpy(data, packet + 1, got - 1);
    return type & IN ? got - 1 : length;
}

int libusb_claim_interface(struct handle *handle, int interface) {
    return libusb_control_transfer(handle, CLAIM, 0, 0, interface, NULL, 0, 0);
}

int libusb_release_interface(struct handle *handle, int interface) {
    return libusb_control_transfer(handle, RELEASE, 0, 0, interface, NULL, 0, 0);
}

int libusb_get_string_descriptor_ascii(struct handle *handle, uint8_t index, unsigned char *text,
                                       int length) {
    return libusb_control_transfer(handle, IN, GET_DESCRIPTOR, STRING | index, 0, text, length, 0);
}

int libusb_open(struct device *device, struct handle **opened) {
    struct handle *handle = malloc(sizeof *handle);
    unsigned char text[64];
    handle->device = device;
    memset(handle->sockets, -1, sizeof handle->sockets);
    int result = socket_of(handle, 0) < 0 ? NO_DEVICE
                                          : libusb_get_string_descriptor_ascii(handle, 1, text, 64);
    if (result < 0) {
        libusb_close(handle);
        return result;
    }
    *opened = handle;
    return 0;
}

/* One packet, without waiting. */
static ssize_t move(int own, uint8_t endpoint, unsigned char *data, int length) {
    return endpoint & IN ? recv(own, data, length, MSG_DONTWAIT)
                         : send(own, data, length, MSG_DONTWAIT | MSG_NOSIGNAL);
}

int libusb_bulk_transfer(struct handle *handle, uint8_t endpoint, unsigned char *data, int length,
                         int *moved, unsigned timeout) {
    struct pollfd wanted = {socket_of(handle, endpoint), endpoint & IN ? POLLIN : POLLOUT};
    if (wanted.fd < 0) return NO_DEVICE;
    if (poll(&wanted, 1, timeout ? (int)timeout : -1) < 1) return TIMEOUT;
    *moved = move(wanted.fd, endpoint, data, length);
    return *moved > 0 ? 0 : NO_DEVICE;
}

static void finish(int k, int status, int length) {
    struct transfer *transfer = pending[k];
    memmove(pending + k, pending + k + 1, (--pending_count - k) * sizeof *pending);
    transfer->status = status;
    transfer->actual_length = length;
    transfer->callback(transfer);
}

/* Under the lock: finish what can be, in order, and list the sockets that the rest wait for. */
static int pump(struct pollfd *waits, int only_out) {
    int count = 0;
    for (int k = 0; k < pending_count;) {
        struct transfer *transfer = pending[k];
        int own = transfer->handle->sockets[transfer->endpoint];
        int skipped = only_out && transfer->endpoint & IN;
        for (int other = 0; other < count; other++) skipped |= waits[other].fd == own;
        if (skipped) {
            k++;
            continue;
        }
        ssize_t moved = move(own, transfer->endpoint, transfer->buffer, transfer->length);
        if (moved < 0 && errno == EAGAIN)
            waits[count++] = (struct pollfd){own, transfer->endpoint & IN ? POLLIN : POLLOUT};
        else if (moved > 0)
            finish(k, COMPLETED, moved);
        else
            finish(k, UNPLUGGED, 0);
    }
    return count;
}

struct transfer *libusb_alloc_transfer(int iso_packets) { return calloc(1, sizeof(struct transfer)); }
void libusb_free_transfer(struct transfer *transfer) { free(transfer); }

int libusb_submit_transfer(struct transfer *transfer) {
    struct pollfd waits[MOST];
    int result = 0;
    pthread_mutex_lock(&lock);
    if (pending_count == MOST) {
        result = NO_MEMORY;
    } else if (socket_of(transfer->handle, transfer->endpoint) < 0) {
        result = NO_DEVICE;
    } else {
        int first = 1;
        for (int k = 0; k < pending_count; k++)
            first &= pending[k]->handle != transfer->handle
                     || pending[k]->endpoint != transfer->endpoint;
        pending[pending_count++] = transfer;
        if (transfer->endpoint & IN ? first : pump(waits, 1)) eventfd_write(wake, 1);
    }
    pthread_mutex_unlock(&lock);
    return result;
}

int libusb_cancel_transfer(struct transfer *transfer) {
    int result = NOT_FOUND;
    pthread_mutex_lock(&lock);
    for (int k = 0; k < pending_count && result; k++)
        if (pending[k] == transfer) {
            finish(k, CANCELLED, 0);
            result = 0;
        }
    pthread_mutex_unlock(&lock);
    eventfd_write(wake, 1);
    return result;
}

int libusb_handle_events_timeout(void *context, struct timeval *patience) {
    struct pollfd waits[1 + MOST] = {{wake, POLLIN}};
    eventfd_t wakings;
    eventfd_read(wake, &wakings);
    pthread_mutex_lock(&lock);
    int count = pump(waits + 1, 0);
    pthread_mutex_unlock(&lock);
    /* Less than asked for, since UHD cannot end its session while this waits. */
    poll(waits, 1 + count, 20);
    return 0;
}
