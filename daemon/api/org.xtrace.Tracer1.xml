<?xml version="1.0"?>
<!-- SPDX-License-Identifier: GPL-2.0 -->
<!DOCTYPE node PUBLIC "-//freedesktop//DTD D-BUS Object Introspection 1.0//EN"
  "http://www.freedesktop.org/standards/dbus/1.0/introspect.dtd">
<!-- What xtraced answers to Introspect; a test compares the two. api.rst describes the methods. -->
<node name="/org/xtrace/Tracer1">
 <interface name="org.xtrace.Tracer1">
  <method name="Enable">
   <arg type="as" name="targets" direction="in"/>
   <arg type="a{sv}" name="options" direction="in"/>
   <arg type="s" name="name" direction="out"/>
   <arg type="s" name="engine" direction="out"/>
   <arg type="t" name="functions" direction="out"/>
   <arg type="t" name="skipped" direction="out"/>
   <arg type="as" name="notes" direction="out"/>
  </method>
  <method name="Launch">
   <arg type="i" name="pid" direction="in"/>
   <arg type="a{sv}" name="options" direction="in"/>
   <arg type="s" name="name" direction="out"/>
  </method>
  <method name="Disable">
   <arg type="s" name="name" direction="in"/>
  </method>
  <method name="Forget">
   <arg type="s" name="name" direction="in"/>
  </method>
  <method name="List">
   <arg type="b" name="active_only" direction="in"/>
   <arg type="as" name="names" direction="out"/>
  </method>
  <method name="Export">
   <arg type="s" name="name" direction="in"/>
   <arg type="s" name="format" direction="in"/>
   <arg type="a{sv}" name="options" direction="in"/>
   <arg type="h" name="data" direction="out"/>
  </method>
  <method name="History">
   <arg type="s" name="name" direction="in"/>
   <arg type="t" name="since_ns" direction="in"/>
   <arg type="t" name="until_ns" direction="in"/>
   <arg type="b" name="strict_end" direction="in"/>
   <arg type="h" name="recording" direction="out"/>
  </method>
  <method name="HistoryStatus">
   <arg type="s" name="state" direction="out"/>
   <arg type="s" name="problem" direction="out"/>
   <arg type="t" name="bytes" direction="out"/>
  </method>
  <method name="Convert">
   <arg type="h" name="recording" direction="in"/>
   <arg type="s" name="format" direction="in"/>
   <arg type="a{sv}" name="options" direction="in"/>
   <arg type="h" name="data" direction="out"/>
  </method>
  <method name="Compare">
   <arg type="h" name="before" direction="in"/>
   <arg type="s" name="before_path" direction="in"/>
   <arg type="h" name="after" direction="in"/>
   <arg type="s" name="after_path" direction="in"/>
   <arg type="s" name="format" direction="in"/>
   <arg type="a{sv}" name="options" direction="in"/>
   <arg type="h" name="data" direction="out"/>
  </method>
  <method name="Reset">
   <arg type="as" name="lines" direction="out"/>
  </method>
  <method name="Reload">
  </method>
  <method name="Rehearse">
   <arg type="as" name="targets" direction="in"/>
   <arg type="a{sv}" name="options" direction="in"/>
   <arg type="h" name="data" direction="out"/>
  </method>
  <method name="InspectFile">
   <arg type="h" name="file" direction="in"/>
   <arg type="s" name="path" direction="in"/>
   <arg type="a{sv}" name="options" direction="in"/>
   <arg type="h" name="data" direction="out"/>
  </method>
  <method name="InspectProcess">
   <arg type="i" name="pid" direction="in"/>
   <arg type="a{sv}" name="options" direction="in"/>
   <arg type="h" name="data" direction="out"/>
  </method>
  <method name="InspectKernel">
   <arg type="s" name="target" direction="in"/>
   <arg type="a{sv}" name="options" direction="in"/>
   <arg type="h" name="data" direction="out"/>
  </method>
  <method name="Doctor">
   <arg type="h" name="data" direction="out"/>
  </method>
  <signal name="Progress">
   <arg type="s" name="step"/>
  </signal>
 </interface>
</node>
