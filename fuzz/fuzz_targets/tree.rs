#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = clustrs_fuzz::tree(&mut arbitrary::Unstructured::new(bytes));
});
