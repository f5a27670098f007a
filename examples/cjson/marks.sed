# Puts a mark above three of the functions in cJSON.c.
/^CJSON_PUBLIC(cJSON \*) cJSON_ParseWithLengthOpts(/i /* midfuzz: buffer value length(buffer_length) name(document) */
/^static cJSON_bool print_number(/i /* midfuzz: hook item keep(type) name(number) */
/^static cJSON_bool print_string_ptr(/i /* midfuzz: string input name(text) */
