/* Uses cJSON as a program would: parses a document, and prints it again. The hooks are inside the library. */
#include "cJSON.h"
#include "midfuzz.h"
#include <stddef.h>

int main(void) {
    while (MIDFUZZ_LOOP(1000)) {
        cJSON *document = cJSON_Parse("{\"room\":\"hall\",\"readings\":[21.5,true,null]}");
        if (!document) {
            midfuzz_refuse("not JSON");
            continue;
        }
        cJSON_free(cJSON_PrintBuffered(document, 16, 1));
        cJSON_Delete(document);
    }
    return 0;
}
