torchguard_library(diagnose
  SOURCES
    # Evidence
    backtrace.cpp diagnose.cpp elf_file.cpp evidence.cpp failed_load.cpp fixes.cpp names.cpp overloads.cpp
    packages.cpp places.cpp remedies.cpp replay.cpp silent_death.cpp
    # Kinds of fault
    bad_file.cpp crash_in_load.cpp cxx_abi.cpp duplicate_runtime.cpp exec_stack.cpp load_failed.cpp map_failed.cpp
    missing_library.cpp mixed_install.cpp old_compat_driver.cpp policy_event.cpp shadowed_package.cpp static_tls.cpp
    stub_driver.cpp symbol_version.cpp undefined_symbol.cpp version_mismatch.cpp wrong_library.cpp
  USES torchguard_loader torchguard_policy torchguard_trace_reader with_elfutils with_fmt with_unwind)
