/* A Modbus/TCP server on libmodbus, as a source of real traffic. Usage: modbus PORT */
#include <modbus/modbus.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    modbus_t *context = argc == 2 ? modbus_new_tcp("127.0.0.1", atoi(argv[1])) : NULL;
    modbus_mapping_t *memory = modbus_mapping_new(500, 500, 500, 500);
    int listener = context ? modbus_tcp_listen(context, 8) : -1;
    uint8_t request[MODBUS_TCP_MAX_ADU_LENGTH];
    while (listener >= 0 && modbus_tcp_accept(context, &listener) >= 0) {
        for (int size; (size = modbus_receive(context, request)) > 0;)
            modbus_reply(context, request, size, memory);
        modbus_close(context);
    }
    return 1;
}
