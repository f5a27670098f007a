/* Puts gcov's counters, compiled with -fdata-sections, on pages of their own. */
SECTIONS {
    .counters (NOLOAD) : ALIGN(4096) {
        counters_start = .;
        *(.bss.__gcov0.*)
        . = ALIGN(4096);
        counters_end = .;
    }
}
INSERT BEFORE .bss;
