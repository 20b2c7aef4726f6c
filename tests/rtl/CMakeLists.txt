set(designs ${PROJECT_SOURCE_DIR}/sim/rtl/designs)

function(ipusim_test_plugin name)
  ipusim_add_rtl_plugin(${name} ${ARGN})
  add_dependencies(rtl_tests ${name})
endfunction()

# A shipped design with one piece of its top module's text replaced.
function(ipusim_planted_bug name top before after)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${designs}/${top}.sv)
  file(READ ${designs}/${top}.sv good)
  string(REPLACE "${before}" "${after}" bad "${good}")
  if(bad STREQUAL good)
    message(FATAL_ERROR "${top}.sv no longer has '${before}'")
  endif()
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${name}.sv)
  file(CONFIGURE OUTPUT ${file} CONTENT "${bad}" @ONLY)
  ipusim_test_plugin(${name} TOP ${top} SOURCES ${file} VERSION 2 OPTIONS -y ${designs} --trace-depth 1)
endfunction()

ipusim_test_plugin(moody_memory TOP moody_memory SOURCES moody_memory.sv)
ipusim_test_plugin(amp_of_zeros TOP amp_of_zeros SOURCES amp_of_zeros.sv)
# Nothing sets its broadcast width, so it would hang on a broadcast.
ipusim_test_plugin(exchange_version_1 TOP ipu_exchange_port SOURCES ${designs}/ipu_exchange_port.sv)
ipusim_planted_bug(sync_data ipu_sync "entry == {1'b1, number}" "entry == {1'b1, number} && (wake_tile != 5 || number < 3)")
ipusim_planted_bug(sync_time ipu_sync "latency - 24'd1" "latency - {23'd0, !number[2]}")
ipusim_planted_bug(exchange_data ipu_exchange_port "? rx_data :" "? rx_data ^ {127'd0, run > 32} :")
ipusim_planted_bug(exchange_time ipu_exchange_port "hold <= cfg_descriptor_cycles" "hold <= 10'd6")
# These are slow to build, and only long tests use them.
if(NOT IPUSIM_SANITIZE)
  ipusim_planted_bug(amp_data ipu_amp ".a(in_a)" ".a(depth > 16 ? ~in_a : in_a)")
  ipusim_planted_bug(amp_time ipu_amp "starting == 10'd1" "starting == (depth > 16 ? 10'd2 : 10'd1)")
endif()
